available: tuple[str, ...]
selected: str
version: str
