{{template "common.hcl" .}}
name = "server"

ports {
  http = 5646
  rpc  = 5647
  serf = 5648
}

server {
  enabled                = true
  bootstrap_expect       = 1
  min_heartbeat_ttl      = "2s"
  heartbeat_grace        = "{{.HeartbeatGrace}}"
  failover_heartbeat_ttl = "{{.FailoverTTL}}"
}
