# Sets reaper up on every host of the group nomad_clients:
#
#   ansible-playbook -i INVENTORY playbook.yml -e reaper_package=https://files.example.com/reaper_VERSION-1_amd64.deb
#
# roles/reaper/defaults/main.yml describes the variables.
- name: Set up reaper
  hosts: nomad_clients
  become: true
  roles:
    - reaper
