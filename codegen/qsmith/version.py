"""The one place that holds qsmith's version."""

VERSION = "0.1.0"
