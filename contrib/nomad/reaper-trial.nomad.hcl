# Runs "reaper sweep --dry-run" once on every Linux client that has raw_exec. It changes nothing,
# and needs nothing installed.
#
#   nomad job run -var url=https://files.example.com/reaper -var 'sha256={amd64="..."}' reaper-trial.nomad.hcl
#   nomad alloc logs ALLOC
#
# With ACLs, first give the job's own identity the policy. No token has to be handed out:
#
#   nomad acl policy apply -namespace default -job reaper-trial reaper-trial reaper.policy.hcl
#
# An allocation is "complete" if reaper could ask every source there, and "failed" if not.
#
# Nomad 1.5 has no node pools, and refuses a job that names one. There, first delete the line that does.

variable "url" {
  description = "A directory that serves the reaper-linux-ARCH programs from dist/."
  type        = string
}

variable "sha256" {
  description = "The program's checksum from SHA256SUMS, for each architecture in the cluster: amd64, arm64."
  type        = map(string)
}

variable "flags" {
  description = "More flags for the sweep, such as [\"--json\"]."
  type        = list(string)
  default     = []
}

job "reaper-trial" {
  type        = "sysbatch"
  datacenters = ["*"]
  node_pool   = "all"

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  dynamic "group" {
    for_each = var.sha256
    iterator = arch
    labels   = [arch.key]

    content {
      constraint {
        attribute = "${attr.cpu.arch}"
        value     = arch.key
      }

      restart {
        attempts = 0
        mode     = "fail"
      }

      task "sweep" {
        # reaper has to see the host's own processes, namespaces and sockets, as root.
        driver = "raw_exec"

        artifact {
          source      = "${var.url}/reaper-linux-${arch.key}"
          destination = "local/reaper"
          mode        = "file"

          options {
            checksum = "sha256:${arch.value}"
          }
        }

        config {
          command = "local/reaper"
          # The last flag wins, so none of var.flags can turn the dry run off.
          args = concat(["sweep"], var.flags, ["--dry-run"])
        }

        # Sets NOMAD_TOKEN.
        identity {
          env = true
        }

        resources {
          cpu    = 50
          memory = 128
        }
      }
    }
  }
}
