"""Helpers for the sessions in noxfile.py."""
