"""The four resources as pydantic models: the one source of the CRDs and the reference page."""
