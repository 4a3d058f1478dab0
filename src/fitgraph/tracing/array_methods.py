"""The methods of `Array` that only hand over to NumPy's functions, whose rules do the tracing."""

from __future__ import annotations

from typing import Any

import numpy as np


class ArrayMethods:
    """`self` is typed as Any, since NumPy's annotations do not know of its dispatch to other types."""

    __slots__ = ()

    def sum(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the sum of the elements.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. The default is all of them.
        *more, **options
            `keepdims`, as in NumPy.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant([1.0, 5.0, 3.0]).sum())
        9.0
        """
        return np.sum(self, axis, *more, **options)

    def mean(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the mean of the elements.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. The default is all of them.
        *more, **options
            `keepdims`, as in NumPy.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant([1.0, 5.0, 3.0]).mean())
        3.0
        """
        return np.mean(self, axis, *more, **options)

    def prod(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the product of the elements.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. The default is all of them.
        *more, **options
            `keepdims`, as in NumPy.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant([1.0, 5.0, 3.0]).prod())
        15.0
        """
        return np.prod(self, axis, *more, **options)

    def var(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the variance of the elements.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. The default is all of them.
        *more, **options
            `ddof` and `keepdims`, as in NumPy.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant([1.0, 5.0, 3.0]).var(ddof=1))
        4.0
        """
        return np.var(self, axis, *more, **options)

    def std(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the standard deviation of the elements.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. The default is all of them.
        *more, **options
            `ddof` and `keepdims`, as in NumPy.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant([1.0, 5.0, 3.0]).std(ddof=1))
        2.0
        """
        return np.std(self, axis, *more, **options)

    def max(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the largest element.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. The default is all of them.
        *more, **options
            `keepdims`, as in NumPy.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant([1.0, 5.0, 3.0]).max())
        5.0
        """
        return np.max(self, axis, *more, **options)

    def min(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the smallest element.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. The default is all of them.
        *more, **options
            `keepdims`, as in NumPy.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant([1.0, 5.0, 3.0]).min())
        1.0
        """
        return np.min(self, axis, *more, **options)

    def any(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return whether any element is true.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. The default is all of them.
        *more, **options
            `keepdims`, as in NumPy.

        Returns
        -------
        Array

        Examples
        --------
        >>> bool((fg.constant([1, 2, 3]) > 2).any())
        True
        """
        return np.any(self, axis, *more, **options)

    def all(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return whether every element is true.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. The default is all of them.
        *more, **options
            `keepdims`, as in NumPy.

        Returns
        -------
        Array

        Examples
        --------
        >>> bool((fg.constant([1, 2, 3]) > 2).all())
        False
        """
        return np.all(self, axis, *more, **options)

    def argmax(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the index of the largest element.

        Parameters
        ----------
        axis : int, optional
            The axis to work along. By default the array is flattened first.
        *more, **options
            `dtype=float` converts the elements first.

        Returns
        -------
        Array

        Examples
        --------
        >>> int(fg.constant([1.0, 5.0, 3.0]).argmax())
        1
        """
        return np.argmax(self, axis, *more, **options)

    def argmin(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the index of the smallest element.

        Parameters
        ----------
        axis : int, optional
            The axis to work along. By default the array is flattened first.
        *more, **options
            `dtype=float` converts the elements first.

        Returns
        -------
        Array

        Examples
        --------
        >>> int(fg.constant([1.0, 5.0, 3.0]).argmin())
        0
        """
        return np.argmin(self, axis, *more, **options)

    def cumsum(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the running sum of the elements.

        Parameters
        ----------
        axis : int, optional
            The axis to work along. By default the array is flattened first.
        *more, **options
            `dtype=float` converts the elements first.

        Returns
        -------
        Array

        Examples
        --------
        >>> np.asarray(fg.constant([1, 2, 3]).cumsum())
        array([1, 3, 6])
        """
        return np.cumsum(self, axis, *more, **options)

    def cumprod(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the running product of the elements.

        Parameters
        ----------
        axis : int, optional
            The axis to work along. By default the array is flattened first.
        *more, **options
            `dtype=float` converts the elements first.

        Returns
        -------
        Array

        Examples
        --------
        >>> np.asarray(fg.constant([1.0, 5.0, 3.0]).cumprod())
        array([ 1.,  5., 15.])
        """
        return np.cumprod(self, axis, *more, **options)

    def dot(self: Any, b: Any, *more: Any, **options: Any) -> Any:
        """Return the dot product with another array.

        Parameters
        ----------
        b : array
            The other array, of at most two dimensions.
        *more, **options
            `dtype=float` converts the elements first.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant([1.0, 5.0, 3.0]).dot(np.ones(3)))
        9.0
        """
        return np.dot(self, b, *more, **options)

    def clip(self: Any, *limits: Any, **options: Any) -> Any:
        """Limit the elements to a range.

        Parameters
        ----------
        *limits : number, array or None
            The lower and the upper limit, with None for no limit.
        **options
            The limits by name, as `np.clip` takes them.

        Returns
        -------
        Array

        Examples
        --------
        >>> np.asarray(fg.constant([1.0, 5.0, 3.0]).clip(2, 4))
        array([2., 4., 3.])
        """
        return np.clip(self, *limits, **options)

    def round(self: Any, decimals: int = 0, *more: Any, **options: Any) -> Any:
        """Round the elements.

        Parameters
        ----------
        decimals : int, default 0
            The number of decimal places.
        *more, **options
            `dtype=float` converts the elements first.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant(3.14159).round(2))
        3.14
        """
        return np.round(self, decimals, *more, **options)

    def take(self: Any, indices: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Return the elements at some indices.

        Parameters
        ----------
        indices : int or array of int
            The positions to take.
        axis : int, optional
            The axis to work along. By default the array is flattened first.
        *more, **options
            `dtype=float` converts the elements first.

        Returns
        -------
        Array

        Examples
        --------
        >>> np.asarray(fg.constant([1, 2, 3]).take([2, 0]))
        array([3, 1])
        """
        return np.take(self, indices, axis, *more, **options)

    def searchsorted(self: Any, v: Any, side: Any = "left", *more: Any, **options: Any) -> Any:
        """Return the indices at which values would go into this sorted array.

        Parameters
        ----------
        v : number or array
            The values to place.
        side : {"left", "right"}, default "left"
            Whether a value goes before or after the elements that equal it.
        *more, **options
            `dtype=float` converts the elements first.

        Returns
        -------
        Array

        Examples
        --------
        >>> int(fg.constant([1, 2, 3]).searchsorted(2.5))
        2
        """
        return np.searchsorted(self, v, side, *more, **options)

    def reshape(self: Any, *shape: Any) -> Any:
        """Return the same elements in another shape.

        Parameters
        ----------
        *shape : int or tuple of int
            The new lengths. One may be -1, and is then worked out from the others.

        Returns
        -------
        Array

        Examples
        --------
        >>> fg.constant([1, 2, 3]).reshape(-1, 1).shape
        (3, 1)
        """
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Any, *axes: Any) -> Any:
        """Return the array with its axes in another order.

        Parameters
        ----------
        *axes : int or tuple of int
            The new order. The default reverses the axes.

        Returns
        -------
        Array

        Examples
        --------
        >>> fg.placeholder((2, 3)).transpose().shape
        (3, 2)
        """
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def squeeze(self: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        """Remove axes of length 1.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to remove. The default is all that have length 1.
        *more, **options
            `dtype=float` converts the elements first.

        Returns
        -------
        Array

        Examples
        --------
        >>> fg.placeholder((1, 3)).squeeze().shape
        (3,)
        """
        return np.squeeze(self, axis, *more, **options)

    def ravel(self: Any, order: Any = "C", *more: Any, **options: Any) -> Any:
        """Return the elements in one dimension, as a view where NumPy gives one.

        Parameters
        ----------
        order : {"C", "F"}, default "C"
            "C" goes row by row, and "F" column by column.
        *more, **options
            `dtype=float` converts the elements first.

        Returns
        -------
        Array

        Examples
        --------
        >>> np.asarray(fg.constant([[1, 2], [3, 4]]).ravel())
        array([1, 2, 3, 4])
        """
        return np.ravel(self, order, *more, **options)

    def flatten(self: Any, order: Any = "C") -> Any:
        """Return a copy of the elements in one dimension.

        Parameters
        ----------
        order : {"C", "F"}, default "C"
            "C" goes row by row, and "F" column by column.

        Returns
        -------
        Array

        Examples
        --------
        >>> np.asarray(fg.constant([[1, 2], [3, 4]]).flatten("F"))
        array([1, 3, 2, 4])
        """
        return np.copy(np.ravel(self, order))

    def copy(self: Any, *more: Any, **options: Any) -> Any:
        """Return a copy, which later changes to this array do not reach.

        Parameters
        ----------
        *more, **options
            Passed to `np.copy`. Its `order` and `subok` cannot be compiled.

        Returns
        -------
        Array

        Examples
        --------
        >>> np.asarray(fg.constant([1, 2, 3]).copy())
        array([1, 2, 3])
        """
        return np.copy(self, *more, **options)

    def conjugate(self: Any) -> Any:
        """Return the complex conjugate, which for these real elements is the same array.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant(2.5).conjugate())
        2.5
        """
        return np.real(self)

    conj = conjugate

    def tolist(self: Any) -> Any:
        """Return the elements as nested lists of traced numbers.

        Returns
        -------
        list

        Examples
        --------
        >>> [int(each) for each in fg.constant([1, 2, 3]).tolist()]
        [1, 2, 3]
        """
        return [item.tolist() for item in self] if self.ndim else self.item()
