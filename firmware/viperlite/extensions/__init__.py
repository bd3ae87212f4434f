"""What a front end adds to a model on the board. A table names the files that it uses.

Each has a class `Extension`, which is made with the model and its settings and has a `reset()`.
Its properties can be read on the model. Reading a method allocates, so `feed` is bound once.
"""
