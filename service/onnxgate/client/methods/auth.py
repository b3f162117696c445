"""The methods of `Client` for tokens."""

from onnxgate.client.connection import api_path
from onnxgate.client.methods.connection import ConnectionMethods
from onnxgate.domain.auth import ALL_MODELS, NewToken, Role, TokenView


class AuthMethods(ConnectionMethods):
    def create_token(
        self,
        name: str,
        role: Role,
        *,
        models: str = ALL_MODELS,
        expires_in_days: float | None = None,
    ) -> NewToken:
        """Create a token. The result's `token` is the secret, which is not shown again.

        `role` is `"consumer"`, `"reader"`, `"writer"`, `"approver"` or `"admin"`. `models` is a
        pattern of the model names that it can access. Once the first token exists, the registry
        requires tokens.
        """
        body = {"name": name, "role": role, "models": models, "expires_in_days": expires_in_days}
        return self._connection.call(NewToken, "POST", api_path("tokens"), json=body)

    def tokens(self) -> list[TokenView]:
        """List the tokens, without their secrets."""
        return self._connection.get_list(TokenView, api_path("tokens"))

    def revoke_token(self, name: str) -> TokenView:
        """Revoke a token, and end its browser sessions."""
        return self._connection.call(TokenView, "DELETE", api_path("tokens", name))
