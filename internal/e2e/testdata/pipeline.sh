#!/bin/sh
printf 'pear\napple\n%s\n' "$1" | sort | tr a-z A-Z | head -n 2
yes | head -n 30000 | wc -l
echo "~$(head -c 8 /dev/urandom | od -A n -t x8)"
sleep 0.3 &
wait
ls missing
exit 4
