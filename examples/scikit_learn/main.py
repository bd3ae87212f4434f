import viperlite

model = viperlite.load("iris")
# The length and width of the sepal, and of the petal, in centimetres
for flower in ([5.0, 3.4, 1.5, 0.2], [6.9, 3.1, 5.8, 2.2]):
    label, score = model.classify(flower)
    print(f"{label} {score:.2f}")
