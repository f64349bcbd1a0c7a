-- Run once by psql, as a superuser, with the two passwords in the environment.
\getenv password DB_PASSWORD
\getenv reader_password DB_READER_PASSWORD

CREATE ROLE stormsift LOGIN PASSWORD :'password';
CREATE ROLE reader LOGIN PASSWORD :'reader_password';

-- Set in the template, so that every later database, such as one made for a restore, has the same rights.
\connect template1
ALTER DEFAULT PRIVILEGES FOR ROLE stormsift GRANT USAGE ON SCHEMAS TO reader;
ALTER DEFAULT PRIVILEGES FOR ROLE stormsift GRANT SELECT ON TABLES TO reader;

\connect postgres
CREATE DATABASE stormsift OWNER stormsift;
