"""The limit for downloads: a WSGI application that sends one file by sendfile."""

from flask import Flask, send_file


def application(path: str) -> Flask:
    app = Flask(__name__)
    app.add_url_rule("/ready", "ready", lambda: "")
    app.add_url_rule("/file", "file", lambda: send_file(path))
    return app
