# shellcheck shell=bash
# Programs from the distribution that need more of the system than /usr, and Playwright to drive the browser.
prefix=/opt/lnk-playwright

apt_install acl chromium e2fsprogs fakeroot iputils-ping
[[ -d $prefix/node_modules/playwright-core ]] || npm install --silent --no-audit --no-fund --prefix "$prefix" playwright-core@1.64.1
