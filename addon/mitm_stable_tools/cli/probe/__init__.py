"""`stable-tools probe`: tries the wrapper on a real model.

`script` turns `tasks` into requests, `endpoint` puts them in the form of the user's
URL, and `asking` sends them without and with the rewrite and judges the model's calls.
It may import `core` and the modules that commands share.
"""
