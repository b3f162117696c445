"""URL rules that many routes start with."""

PREFIX = "/api/v1"
VERSION = "/models/<model>/versions/<ref>"
ALIAS = "/models/<model>/aliases/<alias>"
