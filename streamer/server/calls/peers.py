"""The other workers of a share, as whoever asks them about their calls sees them."""


class Peers:
    """A worker that is alone has none. A share's transport overrides this."""

    @property
    def is_cut_off(self) -> bool:
        """Whether there may be workers that cannot be asked."""
        return False

    async def ask(self, question: bytes, seconds: float, worker: str | None = None) -> dict[str, bytes | None]:
        """The answer of that worker, or of each. None stands for one that did not come in time."""
        return {}
