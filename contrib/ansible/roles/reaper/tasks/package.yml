- name: Download the package
  when: reaper_package is url(['http', 'https'])
  block:
    - name: Make a directory for the package
      ansible.builtin.file:
        path: /var/lib/reaper-packages
        state: directory
        mode: "0755"

    - name: Fetch the package
      ansible.builtin.get_url:
        url: "{{ reaper_package }}"
        checksum: "{{ reaper_package_checksum }}"
        dest: /var/lib/reaper-packages/{{ reaper_package | urlsplit('path') | basename }}
        mode: "0644"
      register: reaper_download

- name: Install the deb
  ansible.builtin.apt:
    deb: "{{ reaper_download.dest | default(reaper_package) }}"
  when: ansible_facts.pkg_mgr == 'apt'

- name: Install the rpm
  ansible.builtin.dnf:
    name: "{{ reaper_download.dest | default(reaper_package) }}"
    disable_gpg_check: true # The packages are not signed.
  when: ansible_facts.pkg_mgr != 'apt'
