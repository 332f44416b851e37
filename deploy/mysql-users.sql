-- For docker-compose.yml. binhouse gets no more than docs/sources.md asks for.
CREATE USER binhouse IDENTIFIED BY 'demo';
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO binhouse;
GRANT SELECT, LOCK TABLES ON shop.* TO binhouse;

CREATE USER shop IDENTIFIED BY 'demo';
GRANT ALL ON shop.* TO shop;
