from regcore._memory cimport Owner, Scratch
from regcore._row_lists cimport Column
from regcore._team cimport Team


cdef class PanelGram(Owner):
    cdef Team team
    cdef int n_rows
    cdef Scratch ranking, work

    cdef double cost(self, int n_columns, int first, double entries,
                     double new_entries) noexcept nogil
    cdef int gram(self, const Column* columns, int n_columns, int first, const double* weights,
                  double* out, int ld, double cost) except -1 nogil
