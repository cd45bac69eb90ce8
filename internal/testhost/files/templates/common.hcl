# Left to its defaults, an agent listens everywhere, asks for updates and looks for Consul.
disable_update_check = true
bind_addr            = "127.0.0.1"

advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

consul {
  client_auto_join = false
  server_auto_join = false
  auto_advertise   = false
}

acl {
  enabled = {{.ACL}}
}
{{if .TLS}}
tls {
  http                   = true
  rpc                    = true
  verify_https_client    = true
  verify_server_hostname = true
  ca_file                = "{{.TLSDir}}/ca.pem"
  cert_file              = "{{.TLSDir}}/{{.Role}}.pem"
  key_file               = "{{.TLSDir}}/{{.Role}}-key.pem"
}
{{end -}}
