def test_the_backend_imports_nothing_until_it_is_called_and_then_names_the_extra(run_python):
    output = run_python("""
        import sys
        sys.modules["torch"] = None
        from ttc.frontends.torch import backend
        from ttc.hardware.errors import TtcError
        assert not {"jax", "jaxlib"} & set(sys.modules)
        try:
            backend(None, [])
        except TtcError as error:
            print(error)
    """)
    assert 'pip install ".[torch]"' in output
