import warnings

import torch

from dygbench.utils.library_warnings import ignore_jit_script_warning


def test_ignore_jit_script_warning_hides_only_it_and_only_inside():
    with warnings.catch_warnings(record=True, action="always") as caught:
        filters = list(warnings.filters)
        with ignore_jit_script_warning():
            torch.jit.script(torch.nn.Identity())
            warnings.warn("another", FutureWarning, stacklevel=1)
        assert warnings.filters == filters
    assert [str(each.message) for each in caught] == ["another"]
