"""Generate mutants: programs that differ from a function's source by one small change."""

import ast
import copy

SWAPS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Mult],
    ast.Pow: [ast.Mult],
    ast.LShift: [ast.RShift, ast.Mult],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE, ast.Eq],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE, ast.Eq],
    ast.Eq: [ast.NotEq, ast.LtE, ast.GtE],
    ast.NotEq: [ast.Eq, ast.Lt, ast.Gt],
    ast.Is: [ast.IsNot],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
}
LOOKALIKES = [
    ["min", "max"],
    ["argmin", "argmax"],
    ["any", "all"],
    ["sum", "mean"],
    ["rint", "floor", "ceil"],
    ["log", "log2"],
    ["int8", "int16", "int32"],
    ["float16", "float32", "float64"],
    ["strip", "lstrip", "rstrip"],
    ["partition", "rpartition"],
    ["input", "output"],
    ["sha256", "sha1"],
]


def changed(node, **fields):
    """Return a copy of an AST node with these fields replaced."""
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def without_each(node, field):
    """Return copies of a node, each with one item removed from the list in `field`."""
    items = getattr(node, field)
    return [changed(node, **{field: items[:n] + items[n + 1 :]}) for n in range(len(items))]


def lookalikes(name):
    """Return the names that are easily confused with this one."""
    return [other for group in LOOKALIKES if name in group for other in group if other != name]


def replacements(node, parameters):
    """Return the mutations of one AST node. `parameters` are the function's parameter names."""
    match node:
        case ast.BinOp():
            swapped = [changed(node, op=op()) for op in SWAPS[type(node.op)]]
            return [*swapped, node.left, node.right]
        case ast.BoolOp():
            return [changed(node, op=SWAPS[type(node.op)][0]()), *node.values]
        case ast.AugAssign():
            return [ast.Pass(), *(changed(node, op=op()) for op in SWAPS[type(node.op)])]
        case ast.Compare(ops=ops):
            return [
                changed(node, ops=[*ops[:n], new(), *ops[n + 1 :]])
                for n, op in enumerate(ops)
                for new in SWAPS[type(op)]
            ]
        case ast.UnaryOp():
            return [node.operand]
        case ast.Constant(value=bool(value)):
            return [ast.Constant(not value)]
        case ast.Constant(value=int(value) | float(value)):
            return [ast.Constant(value + 1), ast.Constant(value - 1)]
        case ast.Constant(value=str(value)) if value:
            return [ast.Constant(value[1:]), ast.Constant(value[:-1])]
        case ast.Constant(value=None):
            return [ast.Constant(0)]
        case ast.Call():
            receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            return [*receiver, *node.args[:1], *without_each(node, "keywords")]
        case ast.Attribute():
            return [changed(node, attr=name) for name in lookalikes(node.attr)]
        case ast.Name(ctx=ast.Load()):
            others = [name for name in parameters if name != node.id and node.id in parameters]
            return [changed(node, id=name) for name in lookalikes(node.id) + others]
        case ast.Tuple(ctx=ast.Load()) | ast.List():
            return [changed(node, elts=node.elts[::-1]), *without_each(node, "elts")]
        case ast.comprehension():
            return without_each(node, "ifs")
        case ast.Slice():
            return [changed(node, **{end: None}) for end in ("lower", "upper")]
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.If() | ast.Assign() | ast.Expr(value=ast.Call()):
            return [ast.Pass()]
    return []


def places(node):
    """Yield (container, key) for each node below this one, except annotations and docstrings."""
    for name, value in ast.iter_fields(node):
        if name in ("annotation", "returns"):
            continue
        holder, keys = (value, range(len(value))) if type(value) is list else (vars(node), [name])
        for key in keys:
            is_docstring = name == "body" and key == 0 and type(node) is ast.FunctionDef
            if isinstance(holder[key], ast.AST) and not (is_docstring and ast.get_docstring(node)):
                yield holder, key
                yield from places(holder[key])


def mutants(source):
    """Return a dict from the source of each distinct mutant to its change, as "old => new"."""
    tree = ast.parse(source)
    parameters = [argument.arg for argument in tree.body[0].args.args]
    found = {ast.unparse(tree): None}
    for holder, key in list(places(tree)):
        old = holder[key]
        for holder[key] in replacements(old, parameters):
            change = f"{ast.unparse(old)} => {ast.unparse(holder[key])}"
            found.setdefault(ast.unparse(tree), " ".join(change.split()))
        holder[key] = old
    return {text: change for text, change in found.items() if change}
