"""The `canadapter` backend: any other interface of python-can."""
