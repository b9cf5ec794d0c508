"""A log density and its gradient as vectorised machine code.

    density = Compiled(log_density, unknowns)     # a point is the unknowns, flattened and laid end to end
    values, gradients = density(points)              # one point to a row
    density.code.address, .code.workspace()       # double f(double *point, double *gradient, double *workspace)

`lowering` flattens the tensor graph onto a `tape` of scalars and vectors, `rows` pools and sorts its rows, `adjoint`
adds the gradient, `elementary` turns functions into arithmetic, `loops` fuses the vectors into loops of LLVM, and
`machine` compiles them. `densities` runs those stages. An operation that has no lowering goes through `call_out`.
For many points at once, `batches` takes the same tape to `in_lanes` instead of `loops`.
"""

from bayesc.codegen.batches import Batched
from bayesc.codegen.densities import Compiled, in_batches, without_gradient
from bayesc.codegen.lowering import is_native
