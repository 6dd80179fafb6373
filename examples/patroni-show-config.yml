# What `patronictl show-config` prints for the cluster of patroni.yml.
maximum_lag_on_failover: 1048576
retry_timeout: 10
ttl: 30
