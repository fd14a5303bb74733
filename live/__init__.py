"""The real agent programs against a mock model. Linux only.

`python -m live.install` fetches them; `pytest live` then needs no network.
"""
