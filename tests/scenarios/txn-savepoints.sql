-- What is rolled back to a savepoint never arrives, also when a MyISAM write keeps it in the binlog
CREATE TABLE entry (id INT PRIMARY KEY, n INT);
CREATE TABLE audit (id INT PRIMARY KEY, n INT) ENGINE = MyISAM;
INSERT INTO entry VALUES (1, 1), (2, 2);
-- stream
-- GTIDs forbid that write. A temporary table cannot be rolled back either.
SET @lasting = 'INSERT INTO audit VALUES (1, 1)';
/*!80000 SET @lasting = IF(@@gtid_mode = 'ON', 'CREATE TEMPORARY TABLE t (n INT)', @lasting) */;
PREPARE lasting FROM @lasting;
BEGIN;
INSERT INTO entry VALUES (3, 3);
SAVEPOINT first;
UPDATE entry SET n = -1;
SAVEPOINT `se``cond`;
DELETE FROM entry WHERE id = 1;
ROLLBACK TO first;
INSERT INTO entry VALUES (4, 4);
COMMIT;
BEGIN;
UPDATE entry SET n = 20 WHERE id = 2;
SAVEPOINT Again;
INSERT INTO entry VALUES (5, 5);
SAVEPOINT again;
INSERT INTO entry VALUES (6, 6);
EXECUTE lasting;
UPDATE entry SET id = 30 WHERE id = 3;
ROLLBACK TO AGAIN;
INSERT INTO entry VALUES (7, 7);
RELEASE SAVEPOINT again;
COMMIT;
