import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from mr_slam_descriptors.numerics.normal_equations import (
    BLOCK,
    FIXED,
    Factors,
    NormalEquations,
    cliques_of,
    plan_layout,
)

from scenes import dense_jacobian


def random_factors(blocks, rng, rows=4):
    jacobians = rng.normal(size=(len(blocks), rows, BLOCK * blocks.shape[1]))
    return Factors(blocks, jacobians, rng.normal(size=(len(blocks), rows)))


def equations_of(count, kinds):
    equations = NormalEquations(plan_layout(count, [cliques_of(each.blocks) for each in kinds]))
    for factors in kinds:
        equations.add(factors)
    return equations


@given(
    st.integers(1, 70),
    st.lists(st.tuples(st.integers(0, 80), st.integers(1, 6)), min_size=1, max_size=3),
    st.sampled_from([0.01, 1.0]),
    st.integers(0, 1000),
)
@example(64, [(70, 2)], 0.01, 0)  # the blocks fill one word of a bit set exactly
@example(130, [(200, 2), (10, 6)], 0.01, 0)
@example(40, [(8, 40)], 0.01, 0)  # a clique that is wider than a supernode
def test_the_sparse_solution_equals_the_dense_one(count, shapes, damping, seed):
    """A factor may have fixed variables, or name one block twice. A block may have no factor."""
    rng = np.random.default_rng(seed)
    kinds = [random_factors(rng.integers(FIXED, count, shape), rng) for shape in shapes]
    jacobian = np.vstack([dense_jacobian(each, count) for each in kinds])
    residuals = np.concatenate([each.residuals.ravel() for each in kinds])
    hessian = jacobian.T @ jacobian + damping * np.eye(BLOCK * count)
    expected = -np.linalg.solve(hessian, jacobian.T @ residuals)
    step = equations_of(count, kinds).solve(damping)
    np.testing.assert_allclose(step.ravel(), expected, atol=1e-8)


def test_singular_equations_give_no_finite_step():
    only_the_first = random_factors(np.array([[0]]), np.random.default_rng(0), rows=8)
    assert not np.isfinite(equations_of(2, [only_the_first]).solve(0.0)).all()


def test_a_chain_with_one_variable_in_every_factor_stays_sparse():
    """In the given order, the first block would fill the whole triangle: 500 for each block."""
    chain = np.arange(1, 1000)
    blocks = np.column_stack([np.zeros_like(chain), chain, chain + 1])
    assert plan_layout(1001, [cliques_of(blocks)]).panel_start[-1] < 25 * 1001 * BLOCK**2
