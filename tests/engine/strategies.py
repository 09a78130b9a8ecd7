"""Any policy that a user could put together."""

import msgspec.inspect as shapes
from hypothesis import strategies as st

from ctxviz.engine import PRESETS, Policy
from ctxviz.engine.budget import apportion
from ctxviz.engine.stages import STAGES


def values(field):
    shape = field.type.type if isinstance(field.type, shapes.Metadata) else field.type
    match shape:
        case shapes.BoolType():
            other = st.booleans()
        case shapes.LiteralType():
            other = st.sampled_from(shape.values)
        case shapes.IntType():
            other = st.sampled_from([0, 1, 3, 60, 900]).map(
                lambda n: min(n + (shape.ge or 0), shape.le or 10**9)
            )
        case shapes.FloatType():
            other = st.floats(shape.ge if shape.ge is not None else 0.05, shape.le or 10)
        case shapes.VarTupleType(item_type=shapes.LiteralType(values=choices)):
            other = st.lists(st.sampled_from(choices), unique=True).map(tuple)
        case shapes.VarTupleType():
            other = st.sampled_from([(), ("read_*",), ("*",)])
        case _:
            other = st.just("Never touch the ledger.")
    return st.just(field.default) | other


def stage_of(kind):
    def made(**given):
        return kind(**given | ({"low": min(given["low"], given["high"])} if "low" in given else {}))

    return st.builds(made, **{field.name: values(field) for field in shapes.type_info(kind).fields})


stages = st.sampled_from(list(STAGES.values())).flatmap(stage_of)
windows = st.sampled_from([600, 1500, 3000])
ratios = st.lists(st.integers(0, 10), min_size=5, max_size=5).map(lambda weights: apportion(100, weights))
mixes = st.builds(
    Policy, window=windows, pin_task=st.booleans(), stages=st.lists(stages, max_size=4), ratios=ratios
)
presets = st.builds(
    Policy.preset, st.sampled_from([name for name in PRESETS if name != "recorded"]), window=windows
)
policies = presets | mixes
