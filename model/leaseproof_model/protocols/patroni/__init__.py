"""Patroni 4.1.6 on etcd (`etcd3`), as in its `ha.py`, `dcs/etcd3.py` and `watchdog/base.py`."""
