"""The API table. GetPjrtApi imports this module, which builds the table once and hands it to the shim."""

import atexit
import ctypes
import threading
from typing import Any

from jaxlib.mlir.dialects import stablehlo

from ttc.frontends.pjrt import _shim, abi, arrays, client, executables
from ttc.frontends.pjrt.calls import Handler, named_values, serves
from ttc.frontends.pjrt.functions import API_FUNCTIONS, SHARDINGS_FUNCTIONS, SLOTS, VERSION

# XLA ends the process on an error from any of these, or from a getter. So none of them enters Python.
_IN_C = {
    "Error_Destroy": _shim.ERROR_DESTROY,
    "Error_Message": _shim.ERROR_MESSAGE,
    "Error_GetCode": _shim.ERROR_GET_CODE,
    "Error_ForEachPayload": _shim.SUCCEED,
    "Event_Destroy": _shim.EVENT_DESTROY,
    "Event_IsReady": _shim.EVENT_IS_READY,
    "Event_Error": _shim.EVENT_AWAIT,
    "Event_Await": _shim.EVENT_AWAIT,
    "Event_OnReady": _shim.EVENT_ON_READY,
    "Plugin_Initialize": _shim.SUCCEED,
    "Plugin_Attributes": _shim.PLUGIN_ATTRIBUTES,
    "Client_Destroy": _shim.SUCCEED,
    "Client_UpdateGlobalProcessInfo": _shim.SUCCEED,
    "TopologyDescription_Destroy": _shim.SUCCEED,
    "Device_CreateAsyncTrackingEvent": _shim.SUCCEED,  # its event stays null, which means none
    "AsyncTrackingEvent_Destroy": _shim.SUCCEED,
    "Buffer_DecreaseExternalReferenceCount": _shim.SUCCEED,
    "LoadedExecutable_GetExecutable": _shim.SHARE,
    "Buffer_Destroy": _shim.DESTROY,
    "Executable_Destroy": _shim.DESTROY,
    "LoadedExecutable_Destroy": _shim.DESTROY,
    "LoadedExecutable_Delete": _shim.SUCCEED,
    "ExecuteContext_Destroy": _shim.DESTROY,
}

# With these, the caller sends StableHLO of the version that our MLIR reads.
_ATTRIBUTES = named_values(
    {
        "stablehlo_current_version": [int(part) for part in stablehlo.get_current_version().split(".")],
        "stablehlo_minimum_version": [int(part) for part in stablehlo.get_minimum_version().split(".")],
    }
)


@serves(abi.ExecuteContext_Create)
def create_context(args: Any) -> None:
    args.context = _shim.new_handle(None)


_HANDLERS = {
    value.arguments.__name__: value
    for namespace in (globals(), vars(client), vars(arrays), vars(executables))
    for value in namespace.values()
    if isinstance(value, Handler)
}


def _entry(name: str) -> int:
    handler = _HANDLERS.get(name)
    if handler:
        return _shim.route(SLOTS[name], name, handler.way, handler)
    # Every struct that we declare and no handler takes is a getter's.
    return _IN_C.get(name) or _shim.route(SLOTS[name], name, _shim.ANSWER if name in abi.STRUCTS else _shim.CALL, None)


def _publish() -> None:
    base = abi.Extension_Base(ctypes.sizeof(abi.Shardings_Extension), abi.SHARDINGS_EXTENSION_TYPE, None)
    shardings = abi.Shardings_Extension(base, *map(_entry, SHARDINGS_FUNCTIONS))
    version = abi.Api_Version(ctypes.sizeof(abi.Api_Version), None, *VERSION)
    api = abi.Api(ctypes.sizeof(abi.Api), ctypes.addressof(shardings), version, *map(_entry, API_FUNCTIONS))
    table = ctypes.create_string_buffer(bytes(api), 2 * ctypes.sizeof(api))  # a newer XLA reads its own slots as null
    main_thread, attributes = threading.main_thread().ident or 0, (ctypes.addressof(_ATTRIBUTES), len(_ATTRIBUTES))
    _shim.publish((table, shardings, _ATTRIBUTES), ctypes.addressof(table), main_thread, *attributes)
    atexit.register(_shim.close)


_publish()
