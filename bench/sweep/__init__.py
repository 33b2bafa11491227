"""Every public call beside its peers, in every size and form of data: python -m bench.sweep"""
