-- A sequence logs rows like a table, but is not one
CREATE SEQUENCE ticket_number NOCACHE;
CREATE TABLE ticket (id BIGINT PRIMARY KEY DEFAULT NEXTVAL(ticket_number), n INT);
INSERT INTO ticket (n) VALUES (1);
-- stream
INSERT INTO ticket (n) VALUES (2), (3);
BEGIN;
INSERT INTO ticket (n) VALUES (4);
DO NEXTVAL(ticket_number);
INSERT INTO ticket (n) VALUES (5);
COMMIT;
DO SETVAL(ticket_number, 100);
INSERT INTO ticket (n) VALUES (6);
