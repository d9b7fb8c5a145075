"""Files. Models are written by :func:`nbopt.save` and read by :func:`nbopt.load`."""

__all__: list[str] = []
