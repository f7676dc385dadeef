"""Expected errors. Their messages name the cause and the remedy, and are shown to the operator."""


class PixtrackError(ValueError):
    """Base class. Any other exception is a bug, and is never reported as the operator's mistake."""


class SettingError(PixtrackError):
    """A parameter, a command-line argument or a parameter file is invalid."""


class ImageError(PixtrackError):
    """An image or its stamp is invalid, or does not fit the target."""


class TargetError(PixtrackError):
    """A box or a mask cannot be taught, or there is no target."""


class FileFormatError(PixtrackError):
    """A recording or a stored file is damaged, unsupported, or of another kind."""


class GeometryError(PixtrackError):
    """Pixels cannot be converted to meters."""


class RequestError(PixtrackError):
    """A request cannot be served in the present state."""


class MotionError(PixtrackError):
    """The stage must not move, or a job cannot continue."""
