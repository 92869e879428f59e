"""OAuth for hosted servers. Only `mewcode mcp login` opens a browser; a run uses and renews its tokens."""

from pathlib import Path

from mcp.client.oauth import (
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.base.http import http_client
from mewcode.config.variables import expand
from mewcode_steps.features.mcp.errors import ServerError
from mewcode_steps.features.mcp.settings import McpServerSettings, OAuthSettings


def _folder() -> Path:
    return paths.home() / "mcp-logins"


def _auth(server: McpServerSettings, issuer: str | None = None) -> UserAuth:
    """Tokens are kept by address, so a project cannot borrow them by giving its server the same name."""
    if not server.url:
        raise UsageError(f"The MCP server '{server.name}' is a program, which has no login. Give it `env`.")
    oauth, owner = server.oauth or OAuthSettings(), f"the MCP server '{server.name}'"
    url, client = expand(server.url, owner).strip(), None
    if oauth.client_id and issuer:
        secret = expand(oauth.client_secret, owner) if oauth.client_secret else None
        client = RegisteredClient(
            issuer=issuer, client_id=expand(oauth.client_id, owner), client_secret=secret
        )
    address = f"http://localhost:{oauth.callback_port}/callback" if oauth.callback_port else None
    settings = ServerSettings(
        client=client, scopes=oauth.scopes, redirect_uri=address, allow_fixed_redirect_uri=bool(address)
    )
    store = FileOAuthStore(paths.private_folder(_folder()), encryption_key=None)
    return OAuthApp(
        "MewCode", store=store, server_settings={url: settings}, http_client_factory=http_client
    ).auth(url, user_id="local")


async def stored_login(server: McpServerSettings) -> UserAuth | None:
    if not _folder().exists() or "authorization" in map(str.lower, server.headers):
        return None
    tokens = await _auth(server).get_tokens()
    return _auth(server, tokens.client.issuer if tokens.client else None) if tokens else None


async def log_in(server: McpServerSettings) -> None:
    if "authorization" in map(str.lower, server.headers):
        raise UsageError(f"'{server.name}' is sent its own Authorization header. Remove that to log in.")
    try:
        auth = _auth(server)
        if server.oauth and server.oauth.client_id:
            auth = _auth(server, (await auth.discover()).authorization_server.issuer)
        await authorize_in_browser(auth)
    except PreRegistrationRequiredError as error:
        raise ServerError(
            f"{error.issuer} takes only clients that were registered with it. Register one for "
            f"http://localhost:PORT/callback, and give '{server.name}' "
            "`oauth: {client_id: ID, callback_port: PORT}`."
        ) from None
    except OAuthError as error:
        raise ServerError(f"The login to '{server.name}' failed: {error}") from None


async def log_out(server: McpServerSettings) -> bool:
    """Says whether there was a login."""
    if auth := await stored_login(server):
        await auth.delete_tokens()
    return auth is not None
