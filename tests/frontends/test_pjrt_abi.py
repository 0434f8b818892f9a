"""pypjrt is generated from XLA's headers, so it is an independent witness of the layouts."""

import ctypes
import math
import sys
import time

import jax
import pytest
from pypjrt._abi import pjrt_0_114 as header

from ttc.frontends.pjrt import _shim, abi, arrays, functions, library_path
from ttc.frontends.pjrt.calls import named_values

UNIONS = {"value", "tiled"}  # anonymous in the header


def header_struct(name):
    return getattr(header, f"PJRT_{name}_Args", None) or getattr(header, f"PJRT_{name}")


@pytest.mark.parametrize("name", abi.STRUCTS)
def test_a_struct_is_the_start_of_the_headers(name):
    ours, theirs = abi.STRUCTS[name], header_struct(name)
    assert len(ours._fields_) <= len(theirs._fields_)
    for (field, _), (their_field, _) in zip(ours._fields_, theirs._fields_):
        assert field == their_field or field in UNIONS
        got, wanted = getattr(ours, field), getattr(theirs, their_field)
        assert (got.offset, got.size) == (wanted.offset, wanted.size), field


def test_the_table_has_every_function_in_order():
    assert [f"PJRT_{name}" for name in functions.API_FUNCTIONS] == list(header.SLOT)
    assert functions.VERSION == (header.PJRT_API_MAJOR, header.PJRT_API_MINOR)


def test_numbers_are_the_headers():
    prefixes = {"bool": "PRED", "bfloat": "BF", "float": "F", "uint": "U", "int": "S", "complex": "C"}
    for dtype, number in abi.ELEMENT_TYPES.items():
        prefix = next(prefix for prefix in prefixes if dtype.startswith(prefix))
        name = prefixes[prefix] + dtype.removeprefix(prefix).replace("_", "").upper()
        assert number == getattr(header, f"PJRT_Buffer_Type_{name}")
    for code in abi.ErrorCode:
        assert code == getattr(header, f"PJRT_Error_Code_{code.name}")
    for kind in abi.ValueType:
        assert kind == getattr(header, f"PJRT_NamedValue_k{kind.name.title().replace('_', '')}")
    assert header.PJRT_Buffer_Type_TOKEN == abi.TOKEN
    assert header.PJRT_Extension_Type_Shardings == abi.SHARDINGS_EXTENSION_TYPE


def on_this_thread(function, args):
    return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(function)(args)


def on_a_foreign_thread(function, args):
    """Waits for it without giving up the GIL, as torch-xla does."""
    libc, thread, error = ctypes.PyDLL(None), ctypes.c_void_p(), ctypes.c_void_p()
    assert libc.pthread_create(ctypes.byref(thread), None, ctypes.c_void_p(function), ctypes.c_void_p(args)) == 0
    deadline = (ctypes.c_long * 2)(int(time.time()) + 60, 0)
    assert libc.pthread_timedjoin_np(thread, ctypes.byref(error), deadline) == 0
    return error.value


def call(name, way=on_this_thread, /, **fields):
    """Calls the library as any framework would, in the header's layouts. Gives the arguments and the error."""
    library = ctypes.CDLL(library_path())
    library.GetPjrtApi.restype = ctypes.POINTER(header.PJRT_Api)
    address = getattr(library.GetPjrtApi().contents, f"PJRT_{name}")
    struct = header_struct(name)
    args = struct(struct_size=getattr(header, f"{struct.__name__}_STRUCT_SIZE"), **fields)
    return args, way(address, ctypes.addressof(args))


def test_a_missing_function_is_an_error_with_its_name():
    _, error = call("Client_DmaMap")
    assert call("Error_GetCode", error=error)[0].code == header.PJRT_Error_Code_UNIMPLEMENTED
    text, _ = call("Error_Message", error=error)
    assert b"does not implement PJRT_Client_DmaMap" in ctypes.string_at(text.message, text.message_size)
    call("Error_Destroy", error=error)


def test_what_xla_would_abort_on_gives_no_error(monkeypatch):
    client = call("Client_Create")[0].client
    device = call("Client_LookupDevice", client=client, id=0)[0].device
    assert call("Client_UpdateGlobalProcessInfo", client=client)[1] is None
    tracking, error = call("Device_CreateAsyncTrackingEvent", device=device)
    assert (tracking.event, error) == (None, None)
    attributes, error = call("Plugin_Attributes")
    assert (attributes.num_attributes, error) == (2, None)
    assert abi.NamedValue.from_address(attributes.attributes).name == b"stablehlo_current_version"

    value = ctypes.c_int32()
    given = {"data": ctypes.addressof(value), "type": header.PJRT_Buffer_Type_S32}
    buffer = call("Client_BufferFromHostBuffer", client=client, device=device, **given)[0].buffer
    monkeypatch.setattr(arrays.Array, "delete", lambda self: 1 / 0)  # as a signal's handler may raise anywhere
    assert call("Buffer_Delete", buffer=buffer)[1] is None


def test_a_read_follows_the_host_layout_and_outlives_its_buffer():
    client = call("Client_Create")[0].client
    values, dims, order = (ctypes.c_int32 * 6)(*range(6)), (ctypes.c_int64 * 2)(2, 3), (ctypes.c_int64 * 2)(0, 1)
    put, error = call(
        "Client_BufferFromHostBuffer",
        client=client,
        device=call("Client_LookupDevice", client=client, id=0)[0].device,
        data=ctypes.addressof(values),
        type=header.PJRT_Buffer_Type_S32,
        dims=ctypes.addressof(dims),
        num_dims=2,
    )
    assert error is None
    assert call("Buffer_ToHostBuffer", src=put.buffer)[0].dst_size == 24

    layout, got = header.PJRT_Buffer_MemoryLayout(), (ctypes.c_int32 * 6)()
    tiled = getattr(layout, layout._fields_[2][0]).tiled
    tiled.minor_to_major, tiled.minor_to_major_size = ctypes.addressof(order), 2
    read, error = call(
        "Buffer_ToHostBuffer",
        src=put.buffer,
        host_layout=ctypes.addressof(layout),
        dst=ctypes.addressof(got),
        dst_size=24,
    )
    call("Buffer_Delete", buffer=put.buffer)
    assert call("Buffer_IsDeleted", buffer=put.buffer)[0].is_deleted
    call("Buffer_Destroy", buffer=put.buffer)
    assert error is None and call("Event_Await", event=read.event)[1] is None
    assert call("Event_IsReady", event=read.event)[0].is_ready
    call("Event_Destroy", event=read.event)
    assert list(got) == [0, 3, 1, 4, 2, 5]


@pytest.mark.skipif(sys.platform != "linux", reason="needs pthread_timedjoin_np")
def test_hlo_runs_for_a_thread_that_cannot_get_the_gil():
    def address(value):
        alive.append(value)
        return ctypes.addressof(value)

    def lists(*handles):
        return address((ctypes.c_void_p * 1)(address((ctypes.c_void_p * len(handles))(*handles))))

    def run(argument):
        options = header.PJRT_ExecuteOptions(struct_size=header.PJRT_ExecuteOptions_STRUCT_SIZE)
        given = {"argument_lists": lists(argument), "output_lists": lists(None, None), "options": address(options)}
        counts = {"num_devices": 1, "num_args": 1, "execute_device": device}
        args, error = call("LoadedExecutable_Execute", on_a_foreign_thread, executable=executable, **given, **counts)
        assert error is None
        call("Buffer_Destroy", buffer=argument)
        return ctypes.cast(args.output_lists, ctypes.POINTER(abi.HANDLES))[0][0]

    def put(*values):
        shape = {"dims": address(ctypes.c_int64(len(values))), "num_dims": 1, "type": header.PJRT_Buffer_Type_F32}
        data = address((ctypes.c_float * len(values))(*values))
        return call("Client_BufferFromHostBuffer", client=client, device=device, data=data, **shape)[0].buffer

    def read(buffer):
        got = (ctypes.c_float * 2)()
        event = call("Buffer_ToHostBuffer", src=buffer, dst=address(got), dst_size=8)[0].event
        return call("Event_Await", event=event)[1], list(got)

    alive = []
    options = named_values({"caller": "torch_xla"})
    client = call("Client_Create", create_options=address(options), num_options=1)[0].client
    device = call("Client_LookupDevice", client=client, id=0)[0].device
    lowered = jax.jit(lambda x: (jax.lax.erf(x), x)).lower(jax.ShapeDtypeStruct((2,), "float32"))
    code = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    texts = [ctypes.create_string_buffer(text, len(text)) for text in (code, b"hlo")]
    program = abi.Program(ctypes.sizeof(abi.Program), None, texts[0], len(code), texts[1], 3)
    executable = call("Client_Compile", client=client, program=address(program))[0].executable
    plain = call("LoadedExecutable_GetExecutable", loaded_executable=executable)[0].executable
    assert call("Executable_SizeOfGeneratedCodeInBytes", executable=plain)[1] is None
    call("Executable_Destroy", executable=plain)

    result, failed = run(run(put(0.5, -1.0))), run(run(put(1.0, 2.0, 3.0)))
    assert call("Buffer_Dimensions", buffer=result)[0].num_dims == 1
    assert read(result) == (None, pytest.approx([math.erf(math.erf(x)) for x in (0.5, -1.0)], abs=1e-3))
    text, _ = call("Error_Message", error=read(failed)[0])
    assert b"float32[3]" in ctypes.string_at(text.message, text.message_size)


def test_the_shim_gives_none_with_a_reference():
    handle, before = _shim.new_handle(1), sys.getrefcount(None)
    for _ in range(1000):
        _shim.set_answers(handle, 0)
    assert sys.getrefcount(None) > before - 500
