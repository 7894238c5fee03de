def run(
    number: int,
    values: tuple[object, ...],
    slot: int | None,
    platform: str | None,
    stream: object,
    workspace: object,
    /,
) -> int: ...
def workspace_size(
    number: int,
    values: tuple[object, ...],
    slot: int | None,
    platform: str | None,
    any_batch: bool,
    /,
) -> int: ...
def check_inputs(number: int, values: tuple[object, ...], /) -> None: ...
def layout_fields(token: int, /) -> tuple[str, int, str, bool, bool]: ...
def output_shape(number: int, values: tuple[object, ...], /) -> tuple[int, ...]: ...
def open_platform(name: str, /) -> str: ...
