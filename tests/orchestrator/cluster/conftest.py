from support.cluster import site  # noqa: F401
from support.postgres import database_url, postgres  # noqa: F401
from support.temporal import temporal_address  # noqa: F401
