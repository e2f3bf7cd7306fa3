"""Guarding an SDK at its HTTP boundary: after it builds a request, before it parses the reply."""
