"""JupyterHub's PAM authenticator, with the class list checked before the password."""

from typing import Any

from jupyterhub.auth import PAMAuthenticator


class ListedUsersOnly(PAMAuthenticator):  # type: ignore[misc]
    """Refuses an account that is not listed, without testing its password.

    PAM answers a wrong password more slowly than a right one. JupyterHub asks PAM first, so the
    time of its refusal would tell a visitor whether they had guessed root's password.
    """

    async def authenticate(self, handler: Any, data: dict[str, str]) -> Any:
        """Return the user's name if it is listed and the password is right, or else None."""
        if self.normalize_username(data["username"]) not in self.allowed_users:
            self.log.warning("Refused %r, which is not in the class list.", data["username"][:32])
            return None
        return await super().authenticate(handler, data)
