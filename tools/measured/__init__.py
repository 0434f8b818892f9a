"""Reads tables of op times that were measured on chips, so that the cost model can be held to them."""
