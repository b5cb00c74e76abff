"""Run as each IPython starts, so that `%%needs` can explain itself before a lesson has begun."""


def _explain_needs(line: str, cell: str = "") -> None:
    from IPython.core.error import UsageError

    raise UsageError(
        "Run the lesson's first cell before this one: the kernel starts afresh, and that cell "
        "switches on %%needs. Only comments may stand above %%needs in its cell."
    )


get_ipython().register_magic_function(_explain_needs, "cell", "needs")  # noqa: F821
get_ipython().register_magic_function(_explain_needs, "line", "%needs")  # noqa: F821
del _explain_needs
