import pytest

from siggen.design._threads import each


def test_calls_within_calls_keep_their_order_and_do_not_wait_for_a_free_thread():
    table = each(lambda row: each(lambda column: (row, column), range(3)), range(20))
    assert table == [[(row, column) for column in range(3)] for row in range(20)]


def test_an_error_reaches_the_caller_and_the_threads_serve_on():
    with pytest.raises(ZeroDivisionError):
        each(lambda number: 1 / number, [1, 0, 2])
    assert each(abs, [-1, -2]) == [1, 2]
