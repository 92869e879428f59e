from support.default_provider import serve  # noqa: F401
