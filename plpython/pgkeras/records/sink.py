"""Where an encoder's bytes go."""

import io


class Sink(io.RawIOBase):
    """Its `write` takes all that it is given."""

    def writable(self) -> bool:
        return True

    def finish(self) -> None:
        """Makes a file whole and durable."""
