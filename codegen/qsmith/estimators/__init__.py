"""The library of estimators, written in the language that users have."""
