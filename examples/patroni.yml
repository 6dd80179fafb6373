# One member of a Patroni cluster, with the default timings and a required watchdog.
#   leaseproof import examples/patroni*.yml > patroni.toml && leaseproof check patroni.toml
scope: orders
name: db1

restapi:
  listen: 0.0.0.0:8008
  connect_address: db1.example.com:8008

etcd3:
  hosts: etcd1.example.com:2379,etcd2.example.com:2379,etcd3.example.com:2379

bootstrap:
  dcs:
    ttl: 30
    retry_timeout: 10
    maximum_lag_on_failover: 1048576

postgresql:
  listen: 0.0.0.0:5432
  connect_address: db1.example.com:5432
  data_dir: /var/lib/postgresql/orders
  authentication:
    superuser:
      username: postgres
      password: example-password

watchdog:
  mode: required
  device: /dev/watchdog
