{{template "common.hcl" .}}
name       = "testhost"
plugin_dir = "/opt/nomad/plugins"
{{- if not .Dev}}
data_dir   = "/opt/nomad/data"
{{- end}}

client {
  enabled           = true
  network_interface = "lo"
{{- if not .Dev}}
  servers           = ["127.0.0.1:5647"]
{{- end}}

  # Room for any number of tasks, and no early collection because the machine's disk is full.
  cpu_total_compute        = 100000
  memory_total_mb          = 100000
  gc_disk_usage_threshold  = 100
  gc_inode_usage_threshold = 100

  options = {
    "driver.allowlist" = "docker,podman{{if .ProcessDrivers}},exec,raw_exec{{end}}"
    # These would call cloud metadata addresses, Consul and Vault.
    "fingerprint.denylist" = "env_aws,env_azure,env_digitalocean,env_gce,consul,vault"
  }
{{- if .ProcessDrivers}}

  # The default would copy much of /usr for each task.
  chroot_env {
    "/bin/busybox" = "/bin/busybox"
  }
{{- end}}
}
{{- if .ProcessDrivers}}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
{{- end}}

plugin "docker" {
  config {
{{- with .DockerEndpoint}}
    endpoint = "{{.}}"
{{- end}}
    infra_image = "{{.Image}}"
    allow_caps  = ["all"]

    gc {
      image     = false
      container = {{not .KeepContainers}}
    }
  }
}

plugin "nomad-driver-podman" {
  config {
    socket_path            = "unix://{{.PodmanSocket}}"
    disable_log_collection = {{not .PodmanLogs}}

    gc {
      container = {{not .KeepContainers}}
    }
  }
}
