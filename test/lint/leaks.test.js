import { expect, test } from 'vitest';
import { lint } from './run-lint.js';

/** Gives the rules that each value breaks as a member of a problem. */
async function rulesBrokenBy(values, more) {
  const { findings } = await lint({
    'catalog.json': [{ code: 'gone', status: 410 }],
    'examples/gone.json': { type: 'urn:shop:gone', title: 'Gone', status: 410, values, ...more },
  });
  return findings.map(({ rule, place }) => [values[place.split('/')[2]] ?? place, rule]);
}

const leaks = {
  'leak.stack-trace': [
    'Error: no\n    at Object.find (/srv/app/orders.js:10:15)',
    'at async handle (file:///srv/app/main.mjs:3:1)',
    'at process.processTicksAndRejections (node:internal/process/task_queues:95:5)',
    'at com.shop.Orders.find(Orders.java:42)',
    'java.lang.NullPointerException',
    'Failed\n   at Shop.Orders.Find(Int32 id)',
    'Traceback (most recent call last):',
    'File "/srv/app/orders.py", line 7, in find',
    "app/models/order.rb:12:in `find'",
    '#0 /var/www/Orders.php(19): find()',
    'goroutine 1 [running]:',
    { stackTrace: [{ method: 'find', line: 3 }] },
  ],
  'leak.sql': [
    'SELECT * FROM orders',
    'Query failed: SELECT o.id,\n  o.total AS t\nFROM orders o',
    'select id, name from users',
    'select email from users where id = $1',
    'Select * from users',
    'insert into "orders" ("id") values ($1)',
    "UPDATE orders SET state = 'paid'",
    'delete from orders where id=7',
    'DROP TABLE orders',
    'duplicate key value violates unique constraint "orders_pkey"',
    'ORA-00942: table or view does not exist',
  ],
  'leak.address': [
    'connect ECONNREFUSED 127.0.0.1:5432',
    'No answer from 10.0.3.7.',
    'Blocked by 203.0.113.9',
    'Could not reach 8.8.8.8',
    'Version 2 of the host 10.1.1.1 is down',
    'Tried [fd00::1]:8080',
    'db-primary.internal is down',
    'orders.default.svc.cluster.local',
    'Timed out on pg-main:5432',
    'See http://localhost:8080/debug',
    '<Order object at 0x7f3a2c1b9d60>',
  ],
  'leak.connection-string': [
    'postgresql://archive/orders',
    'mongodb+srv://shop:word@cluster.example/shop',
    'jdbc:oracle:thin:@archive:1521/orders',
    'https://shop:word@archive.example/',
    'Server=archive;Database=orders;User Id=shop;Password=word',
    'host=archive port=5432 dbname=orders',
  ],
};

test.each(Object.entries(leaks))('%s is found in the forms that platforms print', async (rule, values) => {
  expect(await rulesBrokenBy(values)).toEqual(values.map((value) => [value, rule]));
});

test('ordinary prose raises no alarm', async () => {
  const prose = [
    'Select a plan from the list.',
    'Select one from the list where prices are shown.',
    'Please select red, green from the menu',
    'Select items from stock where available.',
    'SELECT A PLAN FROM THE LIST',
    'SELECT ONE FROM THE LIST',
    'You cannot delete from this folder, or insert into a closed batch.',
    'Update your settings, then set a password.',
    'Send DELETE from a signed-in client.',
    'Upgrade to version 10.2.0.1 or later.',
    'Clients before 1.2.3.4 and v10.0.0.1 are refused, as is 120.0.6099.109.',
    'See section 10.2.3.1 and RFC 9110 §15.5.1.',
    { appVersion: '10.4.0.77' },
    'Try again at 10:30:15, or at 2027-01-01T12:00:00+01:00.',
    'Failed at line 3, column 14 (at orders.csv:3:14).',
    'Invalid JSON at position 12:5',
    'File "orders.csv", line 7 has no id.',
    'The device 00:1a:2b:3c:4d:5e is unknown; the ratio is 16:9.',
    'Write to help@shop.example or see https://docs.shop.example:8443/errors#gone.',
    'The delivery address is 12 Main Street.',
    'error.internal',
    'urn:shop:order:5432',
    'Billing::Face is no scope',
    'The error was 0x80070005.',
    'The database is down; the server is busy.',
    { stack: 'production', trace: '4bf92f3577b34da6a3ce929d0e0e4736', stackTrace: null },
  ];
  expect(await rulesBrokenBy(prose, { type: 'http://10.0.0.1:8080/problems/gone' })).toEqual([]);
});

test('long and repetitive texts are read in good time', async () => {
  const values = ['at ', 'SELECT a,', 'select a, b ', 'a.', '1.', 'a:', 'host=a ', '://a:', 'a-1'].map((piece) =>
    piece.repeat(20_000),
  );
  expect(await rulesBrokenBy(values)).toEqual([]);
});
