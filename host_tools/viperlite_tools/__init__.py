"""Host tools of viperlite. The Python API is `viperlite_tools.api`.

This file stays empty of imports: pytest loads the plugin through it in every project.
"""
