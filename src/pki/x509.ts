// The library reads decorator metadata while it loads, so this import comes first.
import 'reflect-metadata';

export * from '@peculiar/x509';
