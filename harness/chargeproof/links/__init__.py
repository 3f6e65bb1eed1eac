"""Injectors: TCP links that can be made to fail. Built in, or by Toxiproxy."""
